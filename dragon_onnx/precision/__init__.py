"""float16 and int8 models, made from the verified float32 one, and their agreement with it."""
