"""What every package needs: errors, atomic files, progress and outside tools."""
