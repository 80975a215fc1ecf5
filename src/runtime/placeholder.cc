// Placeholder: delete when this layer has its first source file.
