"""What a run is measured by: its data, its parameters and its compute."""
