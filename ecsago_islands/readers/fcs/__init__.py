"""Flow and mass cytometry's FCS files."""
