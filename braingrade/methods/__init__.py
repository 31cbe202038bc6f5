"""The methods that a bundle can hold: each is a folder here that defines ``METHOD``."""
