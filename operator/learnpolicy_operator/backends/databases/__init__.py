"""The databases in `storage.databases`, and SQLite files of conversations in a data directory."""
