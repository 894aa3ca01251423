"""Reading and writing video. Only this package loads FFmpeg."""
