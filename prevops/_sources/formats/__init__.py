"""One reader for each kind of file. Each turns a part of a batch into chunks of rows."""
