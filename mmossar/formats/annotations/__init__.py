"""Labels, groups and intervals: from an annotation table, or from the names of folders."""
