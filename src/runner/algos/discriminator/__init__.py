"""The discriminators of GAIL and AIRL: their networks and their updates."""
