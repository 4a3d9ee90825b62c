"""The front end that takes a radio's free-running samples."""
