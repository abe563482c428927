"""Reading mosaics as people save them."""
