"""What any program needs: threads, files, progress bars and wording."""
