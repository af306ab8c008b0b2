"""Small convolutional networks, trained with the objectives and the loop of synthesis."""
