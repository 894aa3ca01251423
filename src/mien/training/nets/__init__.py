"""Networks. Each takes RGB pixels from 0 to 255 and scales them itself."""
