@echo off
rem `make demo` and `make test` for Windows, which has no make. Further arguments go to pytest.
rem Set PYTHON to choose the interpreter. In PowerShell, write `.\make demo`.
setlocal
cd /d "%~dp0"
set /p oldest=<.python-version
set "recent=import sys; sys.exit(sys.version_info < tuple(map(int, '%oldest%'.split('.'))))"

if "%~1" == "demo" (set "package=.") else if "%~1" == "test" (set "package=.[dev]") else (
    echo Usage: make demo, or make test
    exit /b 2
)

.venv\Scripts\python -c "%recent%" >nul 2>nul && goto install
if defined PYTHON (set "names="%PYTHON%"") else set "names=py python"
for %%p in (%names%) do (
    %%p -c "%recent%" >nul 2>nul && %%p -m venv --clear .venv && goto install
)
echo tinynet needs Python %oldest% or later. Install it from python.org, or set PYTHON to its path.
exit /b 1

:install
fc /b setup.cfg ".venv\installed-%~1" >nul 2>nul && goto %~1
.venv\Scripts\python -m pip install --quiet --disable-pip-version-check --editable "%package%" || exit /b 1
copy /y setup.cfg ".venv\installed-%~1" >nul
goto %~1

:demo
.venv\Scripts\python examples\demo.py
exit /b %errorlevel%

:test
set OPENBLAS_NUM_THREADS=1
.venv\Scripts\python -m pytest -q -n 2 %2 %3 %4 %5 %6 %7 %8 %9
exit /b %errorlevel%
