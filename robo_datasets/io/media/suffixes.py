"""How the names of video files end. Apart from their reader, so that listing files does not load FFmpeg."""

VIDEOS = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi")
