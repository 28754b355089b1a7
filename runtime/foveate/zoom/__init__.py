"""Looking again, more closely, where objects are small."""
