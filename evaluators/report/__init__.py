"""`tracemark report`: leaderboards and charts from the files of many runs."""
