"""One module for each family of ops. Importing a module registers its kernels."""
