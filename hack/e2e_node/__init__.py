"""`make e2e-node`: the image and the chart on a real kubelet and containerd, in a QEMU guest."""
