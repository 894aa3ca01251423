"""Reading and writing photos and animations."""
