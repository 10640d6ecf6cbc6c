"""Run files, the spool and the unit ledger: the only code that knows how they are stored."""
