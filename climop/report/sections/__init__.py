"""One module for each section of the report; `climop.report.parts` says what it holds."""
