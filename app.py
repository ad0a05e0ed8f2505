"""`python app.py`, and the entry point on Hugging Face Spaces."""

from howsure.app import main

if __name__ == "__main__":
    main()
