"""What releases have promised: their programs, their files and their iterates. Add to it, and change nothing."""
