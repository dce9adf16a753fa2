# One step on an adopted Windows host, as an administrator. The controller puts its variables before this: step, force,
# owner, owner_name and version, and the scripts configure and deconfigure in base64. Lines that it reads start with
# "rackboot:". It keeps to what Windows PowerShell 5.1 has.

$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
$marker = Join-Path $env:ProgramData 'rackboot-host'
$isOnWindows = [Environment]::OSVersion.Platform -eq 'Win32NT'

# In ASCII, whatever the console's code page.
function Say([string] $key, [string] $value) {
    [Console]::Out.WriteLine("rackboot:$key=" + ($value -replace '[^ -~]', ' '))
}

function Within([string] $name) { Join-Path $marker $name }

function Held([string] $name) {
    if (Test-Path (Within $name)) { [IO.File]::ReadAllText((Within $name)).Trim() } else { '' }
}

# With a byte order mark, or Windows PowerShell would not read it as UTF-8.
function Put([string] $name, [string] $base64) {
    $text = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($base64))
    [IO.File]::WriteAllText((Within $name), $text, [Text.Encoding]::UTF8)
}

# In a process of its own, in which any error ends the script.
function Run([string] $name) {
    # Left to PowerShell, an error would be written in XML or in colours.
    $command = '$ErrorActionPreference = "Stop"; $ProgressPreference = "SilentlyContinue"; ' +
        "try { & '$(Within "$name.ps1")' } " +
        'catch { [Console]::Error.WriteLine("$_ (line $($_.InvocationInfo.ScriptLineNumber))"); exit 1 }; ' +
        'exit $LASTEXITCODE'
    $arguments = '-NoProfile', '-NonInteractive', '-ExecutionPolicy', 'Bypass', '-OutputFormat', 'Text', '-EncodedCommand',
        [Convert]::ToBase64String([Text.Encoding]::Unicode.GetBytes($command))
    $process = Start-Process (Get-Process -Id $PID).Path $arguments -PassThru -NoNewWindow `
        -RedirectStandardOutput (Within "$name.log") -RedirectStandardError (Within "$name.errors")
    # Without this, the exit code is lost when the process ends.
    $null = $process.Handle
    $process.WaitForExit()
    if ($process.ExitCode -ne 0) {
        $last = (Get-Content (Within "$name.log"), (Within "$name.errors") | Select-Object -Last 3) -join ' '
        throw "$name ended with status $($process.ExitCode): $($last.Substring([math]::Max(0, $last.Length - 300)))"
    }
}

# A script may run on when its connection is lost, and no other may run beside it.
function Lock {
    try { [IO.File]::Open((Within 'lock'), 'OpenOrCreate', 'ReadWrite', 'None') } catch [IO.IOException] {
        throw 'a script is still running on it; try again later'
    }
}

function Undo {
    if (-not (Test-Path (Within 'deconfigure.ps1'))) { return }
    Remove-Item (Within 'version') -ErrorAction SilentlyContinue
    Run 'deconfigure'
    Remove-Item (Within 'deconfigure.ps1'), (Within 'configure.ps1') -ErrorAction SilentlyContinue
}

function Fact([string] $feature, [string] $key, $value) { Say 'fact' "$feature $key $value" }

function Look {
    foreach ($nic in [Net.NetworkInformation.NetworkInterface]::GetAllNetworkInterfaces()) {
        $mac = $nic.GetPhysicalAddress().ToString()
        Say 'interface' "$mac $($nic.Name)"
        foreach ($one in $nic.GetIPProperties().UnicastAddresses) { Say 'address' "$($one.Address) $mac" }
    }
    Fact 'system.name' 'nodename' ([Net.Dns]::GetHostName())
    Fact 'system.osrelease' 'ID' 'windows'
    Fact 'system.osrelease' 'VERSION_ID' ([Environment]::OSVersion.Version)
    Fact 'cpu.topology' 'thread_count' ([Environment]::ProcessorCount)
    if (-not $isOnWindows) { return }
    $product, $bios = (Get-CimInstance Win32_ComputerSystemProduct), (Get-CimInstance Win32_BIOS)
    $processors = @(Get-CimInstance Win32_Processor)
    Fact 'system.osrelease' 'PRETTY_NAME' (Get-CimInstance Win32_OperatingSystem).Caption
    Fact 'system.dmiid' 'sys_vendor' $product.Vendor
    Fact 'system.dmiid' 'product_name' $product.Name
    Fact 'system.dmiid' 'product_serial' $product.IdentifyingNumber
    Fact 'system.dmiid' 'bios_version' $bios.SMBIOSBIOSVersion
    Fact 'cpu.model' 'name' $processors[0].Name
    Fact 'cpu.topology' 'socket_count' $processors.Count
    Fact 'cpu.topology' 'core_count' ($processors | Measure-Object NumberOfCores -Sum).Sum
    Fact 'cpu.topology' 'thread_count' ($processors | Measure-Object NumberOfLogicalProcessors -Sum).Sum
    Fact 'memory.size' 'usable_mib' ([math]::Floor((Get-CimInstance Win32_ComputerSystem).TotalPhysicalMemory / 1MB))
}

function Claim {
    $draft = New-Item -ItemType Directory "$marker.$PID"
    if ($isOnWindows) {
        # Administrators and SYSTEM alone, since what lies here is run with their rights.
        icacls $draft.FullName /inheritance:r /grant '*S-1-5-32-544:(OI)(CI)F' /grant '*S-1-5-18:(OI)(CI)F' | Out-Null
        if ($LASTEXITCODE -ne 0) { throw "cannot protect $draft" }
    }
    [IO.File]::WriteAllText((Join-Path $draft.FullName 'owner'), $owner)
    [IO.File]::WriteAllText((Join-Path $draft.FullName 'owner-name'), $owner_name)
    # It appears whole, and only one of two controllers can put it there.
    try { [IO.Directory]::Move($draft.FullName, $marker) } catch { Remove-Item -Recurse $draft.FullName }
}

function Step {
    if ($step -eq 'claim' -and -not (Test-Path $marker)) { Claim }
    # Any user may make a folder in ProgramData, and so could leave a script there.
    if ($isOnWindows -and (Test-Path $marker) -and -not (Get-Acl $marker).AreAccessRulesProtected) {
        throw "$marker was not made by rackboot"
    }
    Say 'owner' (Held 'owner')
    Say 'owner_name' (Held 'owner-name')
    Say 'version' (Held 'version')
    if ($step -eq 'look') { Look }
    if ((Held 'owner') -ne $owner) { return }
    if ($step -eq 'configure') {
        $lock = Lock
        try { Undo } catch {
            if ($force -ne 'true') { throw "$_; to go on without it, use host upgrade --force" }
        }
        Put 'deconfigure.ps1' $deconfigure
        Put 'configure.ps1' $configure
        try { Run 'configure' } catch {
            $failure = $_
            try { Undo } catch { throw "$failure; then $_" }
            throw $failure
        }
        [IO.File]::WriteAllText((Within 'version'), $version)
        $lock.Close()
    }
    if ($step -eq 'release') {
        $lock = Lock
        Undo
        $lock.Close()
        Remove-Item -Recurse -Force $marker
    }
}

try { Step } catch {
    Say 'error' "$_"
    exit 1
}
Say 'end' 'yes'
