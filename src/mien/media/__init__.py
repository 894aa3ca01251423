"""Reading and writing photos and video, and signing them."""
