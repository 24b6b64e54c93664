"""Joins the mixture's components into clusters wherever no density valley parts them."""
