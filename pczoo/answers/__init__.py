"""What a fitted model can say about documents. Each answer comes from running its program."""
