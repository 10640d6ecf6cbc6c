"""Import and export: logs as people have them in, tables and figures out."""
