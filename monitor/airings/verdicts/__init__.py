"""Publication: which comparisons become airings."""
