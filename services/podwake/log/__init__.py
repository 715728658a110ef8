"""The only code that talks Kafka and Avro."""
