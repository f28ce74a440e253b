"""`review`: a folder whose page lists and plays every episode."""
