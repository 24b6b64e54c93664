"""From a population to clusters: extraction, refinement and labelling."""
