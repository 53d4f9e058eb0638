"""From a folder of videos and its annotation files to a manifest. A file for each format."""
