"""Finding faces, following them, knowing whose they are and seeing what covers them."""
