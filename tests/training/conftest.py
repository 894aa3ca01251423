from training_support import face, labelled, portraits  # noqa: F401
