"""What any command needs: the console, files, threads and YAML."""
