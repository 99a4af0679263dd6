"""One module for each question. The command line, REST and the page only present its typed answer."""
