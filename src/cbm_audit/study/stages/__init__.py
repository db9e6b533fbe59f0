"""What the rules call. A stage reads its inputs, calls the layers below, and writes; it computes no statistics."""
