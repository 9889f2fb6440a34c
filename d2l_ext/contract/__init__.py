"""What a reader's rule is: its library, its states and its settings. All guessing is done here."""
