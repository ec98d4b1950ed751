"""Points, boxes, outlines and packed trees, which know nothing of objects or features."""
