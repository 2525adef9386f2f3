"""Commands for setting Watchbill up and looking after it."""
