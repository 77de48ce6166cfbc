"""What a store lacks of a source, for extraction and import alike."""
