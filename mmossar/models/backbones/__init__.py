"""Networks for skeletons, video and stored features: clips in, a feature map out."""
