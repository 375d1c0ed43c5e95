"""`make demo`: the main job on this machine, and then on a throwaway cluster. Each step checks what it prints."""
