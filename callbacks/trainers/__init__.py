"""What each framework's Trainer tells of itself, behind one interface."""
