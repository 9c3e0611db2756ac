"""Each view turns data into lines of styled text. None of them prints."""
