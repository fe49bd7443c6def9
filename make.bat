@echo off
rem `make demo` and `make test` for Windows, which has no make. Further arguments go to pytest.
rem Set PYTHON to choose the interpreter. In PowerShell, write `.\make demo`.
setlocal
cd /d "%~dp0"
set "package="
if "%~1" == "demo" set "package=."
if "%~1" == "test" set "package=.[dev]"
if not defined package goto usage

set /p oldest=<.python-version
set "found="
if exist .venv\Scripts\pip.exe call :try .venv\Scripts\python.exe
if defined found goto install
if defined PYTHON call :try "%PYTHON%"
if not defined found call :try py
if not defined found call :try python
if not defined found goto too_old
"%found%" -m venv --clear .venv
if errorlevel 1 exit /b 1

:install
.venv\Scripts\python -c "import filecmp; assert filecmp.cmp('setup.cfg', '.venv/installed-%~1')" 2>nul
if not errorlevel 1 goto %~1
.venv\Scripts\python -m pip install --quiet --disable-pip-version-check --editable "%package%"
if errorlevel 1 exit /b 1
copy /y setup.cfg .venv\installed-%~1 >nul
goto %~1

:demo
.venv\Scripts\python examples\demo.py
exit /b %errorlevel%

:test
set OPENBLAS_NUM_THREADS=1
.venv\Scripts\python -m pytest -q -n 2 %2 %3 %4 %5 %6 %7 %8 %9
exit /b %errorlevel%

:try
"%~1" -c "import sys; sys.exit(sys.version_info < tuple(map(int, '%oldest%'.split('.'))))" >nul 2>nul
if not errorlevel 1 set "found=%~1"
exit /b 0

:too_old
echo tinynet needs Python %oldest% or later. Install it from python.org, or set PYTHON to its path.
exit /b 1

:usage
echo Usage: make demo, or make test
exit /b 2
