"""Small sweeps that the project trains itself, on data that it generates."""
