"""What a long run or fit needs: a folder, files that grow, progress, and a clean stop."""
