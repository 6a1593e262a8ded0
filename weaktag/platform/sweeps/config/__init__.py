"""From a sweep file to the trials that it asks for."""
