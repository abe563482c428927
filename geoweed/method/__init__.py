"""The method: from normalised bands to classes, on one window in memory."""
