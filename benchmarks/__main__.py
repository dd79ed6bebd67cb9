import os

# The libraries read these as they load, and child processes inherit them.
for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM", "POLARS_MAX"):
    os.environ[f"{library}_THREADS"] = "1"

if __name__ == "__main__":
    from .cli import main

    main()
